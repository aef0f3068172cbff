-- One row is a run and a dataset with scored items that have no margin: how many, and why. `has_forms_only` is true if
-- some item's file gave no wrong sentence, so that the run may not have scored that yet.
select
    run, dataset,
    count(why_no_margin) as n_unfair,
    list(distinct why_no_margin) filter (where why_no_margin is not null) as reasons,
    bool_or(wrong_text is null) as has_forms_only
from unmasked
where list_contains($runs::varchar[], run) and list_contains($datasets::varchar[], dataset)
group by all
having n_unfair > 0
