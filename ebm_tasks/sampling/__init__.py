"""Gibbs chains and their diagnostics."""
