"""How sure a fit is: errors, intervals and tests."""
