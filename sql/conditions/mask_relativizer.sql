-- Hides the relativizer.
role = 'relativizer'
