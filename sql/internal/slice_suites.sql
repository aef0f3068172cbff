-- More rows for the step `outcomes` of slice.sql: the items of SyntaxGym's suites whose comparisons are all in one slice.
    union all
    select struct_pack(levels, score := 'suite'), min(selected.cluster_id), null, any_value(is_right), null
    from selected
    inner join (select item_id, dataset, source_id, extra['suite'] as suite from items) using (item_id)
    inner join agreebase_suite_items as suites using (run, dataset, suite, source_id)
    where is_whole and condition = 'none'
    group by levels, suite, source_id, n_parts
    having count(*) = n_parts
