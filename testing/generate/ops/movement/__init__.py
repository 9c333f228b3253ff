"""Generators for the operators that only move values."""
