-- Wilson's 95% interval for k successes in n trials.
create or replace macro wilson_low(k, n) as
    case when n > 0 then greatest(0, (k + 1.9207294 - 1.959964 * sqrt(k * (n - k) / n + 0.9603647)) / (n + 3.8414588)) end;
create or replace macro wilson_high(k, n) as
    1 - wilson_low(n - k, n);

-- Agresti and Min's 95% interval for the change in accuracy over n paired items.
create or replace macro paired_low(n_gained, n_lost, n) as
    case when n_gained + n_lost + n is not null then greatest(
        -1, (n_gained - n_lost - 1.959964 * sqrt(n_gained + n_lost + 1 - (n_gained - n_lost) ** 2 / (n + 2))) / (n + 2)
    ) end;
create or replace macro paired_high(n_gained, n_lost, n) as
    -paired_low(n_lost, n_gained, n);

-- Half of Student's 95% interval for a mean. From 4 values on, the quantile is a series in 1 / (n - 1), good to 1%.
create or replace macro mean_half_width(sd, n) as
    sd / sqrt(n) * case
        when n = 2 then 12.706
        when n = 3 then 4.303
        when n > 3 then 1.959964 + 2.37227 / (n - 1) + 2.8225 / (n - 1) ** 2 + 2.5558 / (n - 1) ** 3
    end;

-- Zou and Donner's MOVER: how far the interval of a mean, or of a difference, of independent estimates reaches on one
-- side, given the end of each estimate's own interval that pulls that way. The first is an aggregate.
create or replace macro mean_reach(estimate, own_end) as
    sqrt(sum((estimate - own_end) ** 2)) / count(estimate);
create or replace macro difference_reach(a, a_end, b, b_end) as
    sqrt((a - a_end) ** 2 + (b - b_end) ** 2);

-- Kish's design effect, with Korn and Graubard's allowance for few frames: how many items are worth one independent
-- item. Where under five frames have the rarer outcome, the variance cannot be told, and a frame counts as one item.
create or replace macro design_effect(variance, variance_if_independent, n, n_frames, n_rarer) as
    case
        when n_frames is null or n_frames = n then 1
        when n_rarer < 5 or variance_if_independent = 0 then n / n_frames
        else greatest(1, mean_half_width(sqrt(variance * n_frames), n_frames) ** 2 / (3.8414588 * variance_if_independent))
    end;
