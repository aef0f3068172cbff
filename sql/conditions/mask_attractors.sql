-- Hides the attractors.
is_attractor
