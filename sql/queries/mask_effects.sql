-- Each mask's paired difference from none, controls and users' masks included, on the fair targets where it hides a word.
with paired as (
    select struct_pack(run, dataset, phenomenon, feature, condition) as cell, *
    from agreebase_mask_pairs
    where n_hidden > 0 and was_correct is not null
)

select
    cell.*,
    n, mean_hidden,
    baseline_accuracy as unmasked_accuracy,
    accuracy, difference, difference_low, difference_high, mean_effect, effect_low, effect_high,
    balanced_difference, balanced_low, balanced_high, balanced_effect, balanced_effect_low, balanced_effect_high, df
from change_by_cell('paired') as changes
inner join (select cell, avg(n_hidden) as mean_hidden from paired group by cell) as hidden (same_cell)
    on cell is not distinct from same_cell
order by cell.run, cell.dataset, cell.phenomenon, cell.feature, round(balanced_difference, 12), cell.condition
