"""Whole models as the bench takes them: loading, endpoints, subgraphs and structure."""
