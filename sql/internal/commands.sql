-- One row is a command that made some of the results of some runs on some datasets, in the order in which they ran.
-- Those of `add` are recorded as text, and the others as words.
select distinct job_id, file_id, null as run, dataset, command, null as arguments, true as is_finished
from extractions
inner join files using (file_id)
where list_contains($datasets, dataset)
union all
select job_id, null, run, dataset, null, arguments, is_finished
from agreebase_jobs
where list_contains($runs, run) and list_contains($datasets, dataset)
order by job_id, file_id, command
