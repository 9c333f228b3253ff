"""Operator options: `builtin`, `stablehlo` and `empty` declare the tables, `unions` numbers them."""
