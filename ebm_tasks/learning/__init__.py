"""Objectives, solvers and the choices that held-out shots make."""
