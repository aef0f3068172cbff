-- One row is a masked run and a dataset in which some items' two forms have unequal numbers of pieces.
select
    run, dataset,
    count(*) as n_items,
    count_if(n_pieces_correct != n_pieces_wrong) as n_unequal,
    count_if(n_pieces_correct != n_pieces_wrong and (margin > 0) = (n_pieces_correct < n_pieces_wrong)) as n_shorter_wins
from predictions
where condition = 'none' and margin is not null and list_contains($runs, run) and list_contains($datasets, dataset)
    and run in (select run from runs where kind = 'masked')
group by run, dataset
having n_unequal > 0
order by run, dataset
