-- One row is a column of the items' source that has a few levels, by which the report's explorer
-- can filter. The declared factors come first.
select entry.key as name
from (select dataset, unnest(map_entries(extra)) as entry from items where {items})
left join agreebase_designs using (dataset)
group by entry.key
having count(distinct entry.value) between 2 and $n_levels and count(distinct entry.value) < count(*)
order by
    bool_or(list_has_any(factors, [entry.key, 'extra.' || entry.key])) desc,
    count(distinct entry.value),
    name
limit $n
