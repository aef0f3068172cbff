-- Brings up to date what a 16-bit run says of its error and its rescoring.
update runs
set
    band = greatest(band, $band),
    largest_error = greatest(largest_error, $largest_error),
    share_rescored = (select avg(is_rescored::integer) from scores where run = $run),
    outdated = coalesce(outdated, $outdated)
where run = $run
