"""From shots and draws to observables with errors."""
