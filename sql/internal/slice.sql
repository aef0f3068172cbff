-- One row is a slice of the predictions, with its accuracy, its mean margin, their intervals and the baselines.
with {shared}outcomes as (
    select
        {columns},
        {score} as item_score,
        predictions.value as item_value,
        {frame} as item_frame,
        {margin} as item_margin
    from {source}
),

by_frame_and_value as (
    select
        {keys}, item_score, item_value, item_frame,
        dense_rank() over (order by {keys}, item_score) as slice_id,
        count(*) as n_own,
        count_if(item_margin > 0) as n_own_right,
        sum(item_margin) as margins,
        sum(item_margin ** 2) as squares
    from outcomes
    group by {keys}, item_score, item_value, item_frame
),

-- How far each frame pulls each of the slice's means.
pulls as (
    select
        slice_id, item_frame, n_own, n_own_right,
        sum(n_own) over slice as n_slice,
        (n_own_right - n_own * sum(n_own_right) over slice / n_slice) / n_slice as on_accuracy,
        (margins - n_own * sum(margins) over slice / n_slice) / n_slice as on_margin,
        (n_own_right - n_own * sum(n_own_right) over one_value / sum(n_own) over one_value) / sum(n_own) over one_value
            * (item_value is not null)::integer as on_balanced
    from by_frame_and_value
    where item_frame is not null
    window slice as (partition by slice_id), one_value as (partition by slice_id, item_value)
),

-- The means' variances over frames (Bell and McCaffrey's CR2), for the datasets that declare them.
over_frames as (
    select
        slice_id,
        count(*) as n_frames,
        least(count_if(n_right > 0), count_if(n_right < n_frame)) as n_rarer,
        sum(on_accuracy ** 2 / rest) as accuracy_variance,
        sum(on_balanced ** 2 / rest) as balanced_variance,
        sum(on_margin ** 2 / rest) as margin_variance
    from (
        select
            slice_id, sum(n_own) as n_frame, sum(n_own_right) as n_right, nullif(1 - n_frame / max(n_slice), 0) as rest,
            sum(on_accuracy) as on_accuracy, sum(on_balanced) as on_balanced, sum(on_margin) as on_margin
        from pulls
        group by slice_id, item_frame
    )
    group by slice_id
),

by_value as (
    select
        {keys}, item_score, slice_id,
        sum(n_own) as n_value,
        sum(n_own_right) as n_right,
        if(item_value is not null, n_right / n_value, null) as share,
        sum(margins) as value_margins,
        sum(squares) as value_squares
    from by_frame_and_value
    group by {keys}, item_score, slice_id, item_value
),

weighed as (
    select
        *,
        sum(n_value) over slice as n_all,
        sum(n_right) over slice / n_all as share_right,
        design_effect(accuracy_variance, share_right * (1 - share_right) / n_all, n_all, n_frames, n_rarer) as effect,
        design_effect(balanced_variance, sum(share * (1 - share) / n_value) over slice, n_all, n_frames, n_rarer)
            as balanced_effect
    from by_value
    left join over_frames using (slice_id)
    window slice as (partition by slice_id)
),

slices as (
    select
        {keys}, slice_id,
        item_score as score,
        n_all::bigint as n,
        share_right as accuracy,
        wilson_low(sum(n_right) / effect, n_all / effect) as ci_low,
        wilson_high(sum(n_right) / effect, n_all / effect) as ci_high,
        case when count(share) > 1 then avg(share) end as balanced_accuracy,
        balanced_accuracy - mean_reach(share, wilson_low(n_right / balanced_effect, n_value / balanced_effect))
            as balanced_low,
        balanced_accuracy + mean_reach(share, wilson_high(n_right / balanced_effect, n_value / balanced_effect))
            as balanced_high,
        max(n_value) filter (where share is not null) / sum(n_value) filter (where share is not null)
            as majority_baseline,
        coalesce(sum(n_value) filter (where share is not null), 0)::bigint as n_with_value,
        sum(value_margins) / n_all as mean_margin,
        n_frames,
        sqrt(if(
            n_frames is null,
            greatest(0, sum(value_squares) - sum(value_margins) ** 2 / n_all) / nullif(n_all - 1, 0),
            margin_variance * n_frames
        )) as margin_sd
    from weighed
    group by {keys}, slice_id, item_score, n_all, share_right, effect, n_frames, margin_variance
)

select
    {names},
    score, n, accuracy, ci_low, ci_high, balanced_accuracy, balanced_low, balanced_high, majority_baseline, n_with_value,
    slices.mean_margin,
    slices.mean_margin - mean_half_width(slices.margin_sd, coalesce(slices.n_frames, slices.n)) as margin_low,
    slices.mean_margin + mean_half_width(slices.margin_sd, coalesce(slices.n_frames, slices.n)) as margin_high,
    slices.n_frames
from slices
order by slices.slice_id
