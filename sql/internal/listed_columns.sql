-- One row is a column of the source of a set of items that has a few levels, by which the report's explorer
-- can filter. The declared factors are not among these.
select
    dataset, phenomenon, feature,
    entry.key as name,
    row_number() over (
        partition by dataset, phenomenon, feature
        order by count(distinct entry.value), entry.key
    ) as place
from (select dataset, phenomenon, feature, unnest(map_entries(extra)) as entry from items where {items})
left join agreebase_designs using (dataset)
where list_has_any(factors, [entry.key, 'extra.' || entry.key]) is not true
group by dataset, phenomenon, feature, entry.key
having count(distinct entry.value) between 2 and $n_levels and count(distinct entry.value) < count(*)
qualify place <= $n
order by place
