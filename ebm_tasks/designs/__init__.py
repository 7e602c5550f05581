"""How shots were taken: their settings, readout errors, and the forms that they come in."""
