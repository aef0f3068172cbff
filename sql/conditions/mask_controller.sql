-- Hides the controller with its determiners and modifiers.
in_controller_group
