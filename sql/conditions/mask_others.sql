-- Hides the context, except the controller group, the relativizer and the word before the target.
region = 'context' and not in_controller_group and role is distinct from 'relativizer' and from_target < -1
