comment on column runs.dtype is 'The precision of the matrix products: float32, float16 or bfloat16.';
comment on column runs.band is 'In 16 bits: the widest band around zero within which a job scored margins again in float32.';
comment on column runs.largest_error is 'In 16 bits: the largest error on a sample, in nats, against float32.';
comment on column runs.share_rescored is 'In 16 bits: the share of its predictions that were scored in float32.';
comment on column scores.is_rescored is 'In a 16-bit run: whether this row was scored in float32.';
comment on column scores.baseline_margin is 'In a 16-bit run: the margin under none, in the precision of this row.';
comment on column intervention_scores.is_rescored is 'In a 16-bit run: whether both margins were scored in float32.';
-- Earlier formats took bfloat16 on a GPU, whatever its error.
update runs
set outdated = 'bfloat16 put its margins off by more than 0.1 nat'
where outdated is null and largest_error > 0.1;
