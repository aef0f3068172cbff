-- Hides the controller group and the relativizer.
in_controller_group or role = 'relativizer'
