-- One row is an item that all the runs shown of its dataset have.
select item_id
from (
    select predictions.item_id, predictions.run, count(distinct predictions.run) over (partition by predictions.dataset) as n_runs
    from {source}
)
group by item_id, n_runs
having count(distinct run) = n_runs
