-- Each mask's paired difference from none, controls and users' masks included, on the items where it hides a word.
with pairs as (
    select
        masked.run, masked.dataset, masked.phenomenon, masked.feature, masked.condition, masked.n_hidden,
        masked.is_correct,
        plain.is_correct as was_correct,
        -- In a 16-bit run, the two rows may be of different precisions.
        masked.margin - coalesce(scores.baseline_margin, plain.margin) as effect
    from predictions as masked
    inner join scores
        on masked.run = scores.run and masked.item_id = scores.item_id and masked.condition = scores.condition
    inner join predictions as plain on masked.run = plain.run and masked.item_id = plain.item_id
    where plain.condition = 'none' and masked.n_hidden > 0
        -- Format 5 scored the control even where it hides all that mask_others hides.
        and (masked.condition != 'mask_random' or len(masked.random_order) > 2)
)

select
    run, dataset, phenomenon, feature, condition,
    count(*) as n,
    avg(n_hidden) as mean_hidden,
    avg(was_correct::integer) as unmasked_accuracy,
    avg(is_correct::integer) as accuracy,
    accuracy - unmasked_accuracy as difference,
    paired_low(count_if(is_correct > was_correct), count_if(is_correct < was_correct), n) as difference_low,
    paired_high(count_if(is_correct > was_correct), count_if(is_correct < was_correct), n) as difference_high,
    avg(effect) as mean_effect,
    mean_effect - mean_half_width(stddev_samp(effect), n) as effect_low,
    mean_effect + mean_half_width(stddev_samp(effect), n) as effect_high
from pairs
group by run, dataset, phenomenon, feature, condition
order by run, dataset, phenomenon, feature, difference, condition
