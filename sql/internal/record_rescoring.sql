-- Brings up to date what a bfloat16 run says of its rescoring.
update runs
set
    band = greatest(band, $band),
    largest_error = greatest(largest_error, $largest_error),
    share_rescored = (select avg(is_rescored::integer) from scores where run = $run)
where run = $run
