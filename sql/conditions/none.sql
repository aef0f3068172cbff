-- Hides nothing.
false
