-- One row is a response as it is set beside a model. A response to a cell has a row for each of the cell's stimuli.
create or replace view agreebase_trials as
with of_stimuli as (
    select
        given.dataset, stimuli.stimulus_id, stimuli.item_id, stimuli.sentence_id, phenomenon, feature, cluster_id, levels, stimuli.cell,
        is_grammatical, word_number, position, end_position, from_target, participant, measure, kind, value, n,
        false as is_of_cell
    from agreebase_placed_responses as given
    inner join agreebase_stimuli as stimuli on given.stimulus_id = stimuli.stimulus_id
    union all
    select
        given.dataset, stimuli.stimulus_id, stimuli.item_id, stimuli.sentence_id, phenomenon, feature, cluster_id, levels, stimuli.cell,
        given.is_grammatical, given.word_number, words.position, words.end_position, null, participant, measure, kind, value, n,
        true
    from agreebase_placed_responses as given
    inner join agreebase_stimuli as stimuli on given.dataset = stimuli.dataset and named_cell = stimuli.cell
    left join agreebase_read_words as words
        on given.job_id = words.job_id and stimuli.stimulus_id = coalesce(words.item_id, -words.sentence_id)
            and given.word_number = words.word_number and given.is_grammatical is not distinct from words.is_grammatical
    where (given.word_number is null or words.position is not null)
        and stimuli.stimulus_id not in (select item_id from items where is_repeat)
),

told as (
    select
        *,
        word_number is null and (kind = 'correct' or (kind = 'accepted' and is_grammatical is not null)) as is_error,
        case
            when word_number is not null then 'surprisal'
            when is_error then 'error probability'
            when item_id is not null and is_grammatical is null then 'margin'
            else 'mean surprisal'
        end as model_measure
    from of_stimuli
)

select
    dataset, -- The dataset's name.
    stimulus_id, -- As in agreebase_stimuli.
    item_id, -- The item, if the stimulus is one.
    sentence_id, -- The sentence.
    cluster_id, -- The stimulus's cluster.
    levels, -- Its level of each factor.
    cell, -- Those levels, with colons between.
    is_grammatical, -- As in responses.
    word_number, -- For a word: its place among those that people saw.
    position, -- Its first position.
    from_target, -- As in agreebase_read_words.
    participant, -- As in responses.
    kind, -- As in responses.
    n, -- As in responses.
    is_of_cell, -- Whether the response is to the whole cell.
    is_error, -- Whether its figure is a share of errors.
    case when word_number is null then told.phenomenon end as phenomenon, -- The construction. A word has none.
    case when word_number is null then told.feature end as feature, -- The feature tested. A word has none.
    case
        when not is_error then told.measure
        when kind = 'correct' then 'errors'
        else 'errors of judgement'
    end as measure, -- What `figure` is.
    case
        when is_error and (kind = 'correct' or is_grammatical) then 1 - value
        else value
    end as figure, -- The response; for a share of right answers, the share of errors.
    model_measure, -- What the model's figure is.
    case
        when model_measure in ('error probability', 'margin') or not is_grammatical then item_id
        else -sentence_id
    end as text_id, -- With model_measure and span, the key of that figure.
    coalesce(position || '-' || end_position, '') as span -- The word's first and last positions.
from told;

-- One row is a run's figure for something that people responded to.
create or replace view agreebase_model_figures as
with margins as (
    select run, item_id, margin
    from unmasked
    where margin is not null and dataset in (select dataset from agreebase_response_files)
)

select
    run, -- The run's name.
    unnest(['margin', 'error probability']) as model_measure, -- What the figure is.
    item_id as text_id, -- An item's id; or minus a sentence's, for its surprisal as it is written.
    '' as span, -- For a word, its first and last positions.
    unnest([margin, 1 / (1 + exp(least(margin, 700)))]) as model -- The figure.
from margins
union all
select *
from (
    select run, 'mean surprisal', coalesce(item_id, -sentence_id), '', sum(surprisal) / count(*)
    from agreebase_word_scores
    where sentence_id in (select sentence_id from sentences where dataset in (select dataset from agreebase_response_files))
    group by run, sentence_id, item_id
    having count_if(surprisal is null and n_pieces > 0) = 0
    union all
    select distinct run, 'surprisal', text_id, position || '-' || end_position, round(surprisal, 9)
    from agreebase_read_surprisals
    where surprisal is not null
);

-- One row is a cell's mean or an effect of a design, in people and in a run, on the stimuli that both have.
-- Each stimulus weighs the same. The terms are those of `contrast`, over the strata that have all their cells.
create or replace view agreebase_people_terms as
with factors as (
    select dataset, list(factor order by ordinal) as declared from agreebase_stimulus_factors group by dataset
),

-- A model's probability of an error is the same in both versions of an item, so errors are split by version.
-- For any other measure, the version is a further factor.
compared as (
    select
        struct_pack(
            run := run,
            dataset := dataset,
            phenomenon := case when not list_contains(coalesce(declared, []), 'phenomenon') then phenomenon end,
            feature := case when not list_contains(coalesce(declared, []), 'feature') then feature end,
            measure := measure,
            model_measure := model_measure,
            is_grammatical := case when is_error then is_grammatical end,
            from_target := from_target,
            word_number := case when from_target is null then word_number end,
            kind := kind,
            is_of_cell := is_of_cell,
            factors := list_concat(
                coalesce(declared, []), case when not is_error and is_grammatical is not null then ['grammaticality'] else [] end
            )
        ) as part,
        list_concat(levels, case
            when is_error or is_grammatical is null then []
            when is_grammatical then ['grammatical']
            else ['ungrammatical']
        end) as all_levels,
        stimulus_id, cluster_id, participant, figure, model, n,
        coalesce(n, 1) / sum(coalesce(n, 1)) over (
            partition by run, measure, kind, is_of_cell, stimulus_id, is_grammatical, from_target, word_number
        ) as weight
    from agreebase_trials
    inner join agreebase_model_figures using (model_measure, text_id, span)
    left join factors using (dataset)
    where levels is not null and (word_number is null or from_target is not null or declared is not null)
),

trials as (
    select *, dense_rank() over (order by part) as part_id, dense_rank() over (order by part, all_levels) as design_cell
    from compared
),

cells as (
    select
        part_id, design_cell,
        any_value(part) as part,
        any_value(all_levels) as all_levels,
        count(distinct stimulus_id) as n_stimuli,
        case
            when count(n) < count(*) then null
            when any_value(part).is_of_cell then sum(n) / n_stimuli
            else sum(n)
        end as n_responses,
        case when count(participant) = count(*) then count(distinct participant) end as n_participants,
        sum(weight * figure) / sum(weight) as mean
    from trials
    group by part_id, design_cell
),

cell_levels as (
    select
        *,
        first_value(level) over (partition by part_id, ordinal order by try_cast(level as double), level) as reference
    from (
        select
            part_id, design_cell, len(all_levels) as n_factors,
            unnest(range(len(all_levels))) as ordinal, unnest(part.factors) as factor, unnest(all_levels) as level
        from cells
    )
),

-- A cell, as each subset of the factors sees it. A subset is a number with a bit for each factor.
projected as (
    select
        part_id, design_cell, subset,
        string_agg(factor, ':' order by ordinal) filter (where is_in) as term,
        string_agg(level, ':' order by ordinal) filter (where is_in) as own_level,
        string_agg(reference, ':' order by ordinal) filter (where is_in) as own_reference,
        list(ordinal || ':' || level order by ordinal) filter (where is_in) as tags,
        list(ordinal || ':' || reference order by ordinal) filter (where is_in) as reference_tags,
        coalesce((list(level order by ordinal) filter (where not is_in))::varchar, '') as stratum,
        count_if(is_in and level = reference) as n_references
    from (
        select *, (subset >> ordinal) & 1 = 1 as is_in
        from (select *, unnest(range(1, 1 << n_factors)) as subset from cell_levels)
    )
    group by part_id, design_cell, subset
),

members as (
    select
        part_id, design_cell, 'mean' as term, array_to_string(all_levels, ':') as level, null as reference,
        design_cell::varchar as term_key, '' as stratum, '' as arm, 1 as sign
    from cells
    union all
    select
        effects.part_id, design_cell, effects.term, effects.own_level, effects.own_reference,
        effects.tags::varchar, stratum, projected.tags::varchar, 1 - 2 * (n_references % 2)::integer
    from (
        select distinct part_id, subset, term, own_level, own_reference, tags, reference_tags from projected where n_references = 0
    ) as effects
    inner join projected on effects.part_id = projected.part_id and effects.subset = projected.subset
    where list_has_all(list_concat(effects.tags, effects.reference_tags), projected.tags)
    qualify count(*) over (partition by effects.part_id, effects.tags, stratum) = 1 << len(effects.tags)
),

parts as (
    select *, dense_rank() over (order by part_id, term_key) as cell_id from members
),

-- People's figure is estimated three times: over clusters, over participants, and over the pairs of the two.
totals as (
    select design_cell, measure, unit as cluster_id, sum(weight) as n, sum(weight * observed) as total
    from (
        select
            design_cell, weight,
            unnest(['model', 'clusters', 'participants', 'both']) as measure,
            unnest([model, figure, figure, figure]) as observed,
            unnest([cluster_id::varchar, cluster_id::varchar, participant::varchar, participant || ' ' || cluster_id]) as unit
        from trials
    )
    where unit is not null
    group by design_cell, measure, unit
),

observations as (
    select cell_id, measure, false as is_share, stratum, arm, sign, cluster_id, n, total
    from parts
    inner join totals using (design_cell)
),

estimates as (
    select
        cell_id,
        max(estimate) filter (where measure = 'model') as model,
        max(low) filter (where measure = 'model' and std_error > 1e-10) as model_low,
        max(high) filter (where measure = 'model' and std_error > 1e-10) as model_high,
        max(n_clusters) filter (where measure = 'model') as n_clusters,
        max(estimate) filter (where measure = 'clusters') as people,
        max(std_error ** 2) filter (where measure = 'clusters') as over_clusters,
        max(std_error ** 2) filter (where measure = 'participants') as over_participants,
        max(std_error ** 2) filter (where measure = 'both') as over_both,
        max(df) filter (where measure = 'clusters') as df_of_clusters,
        max(df) filter (where measure = 'participants') as df_of_participants
    from agreebase_estimates('observations')
    group by cell_id
),

-- Where a file has only a cell's counts, its trials are taken as independent, as in Agresti and Caffo's interval.
terms as (
    select
        cell_id,
        any_value(part) as part,
        any_value(term) as term,
        any_value(level) as level,
        any_value(reference) as reference,
        sum(n_stimuli)::bigint as n,
        case when count(n_responses) = count(*) then sum(n_responses) end as n_trials,
        case when count(n_participants) = count(*) then min(n_participants) end as n_participants,
        sum(
            (mean * n_responses + 1) * ((1 - mean) * n_responses + 1) / (n_responses + 2) ** 3
        ) / count(distinct stratum) ** 2 as over_trials
    from parts
    inner join cells using (part_id, design_cell)
    group by cell_id
),

-- Participants and clusters are crossed, so their variances add, less what both count (Cameron, Gelbach and Miller).
spreads as (
    select
        *,
        part.kind in ('correct', 'accepted') as is_share,
        is_share and part.is_of_cell and n_participants is null and n_trials is not null as is_binomial,
        nullif(round(case
            when is_binomial then 1.959964 * sqrt(over_trials)
            when part.is_of_cell and n_participants is not null then agreebase_t(df_of_participants) * sqrt(over_participants)
            when part.is_of_cell then null
            when n_participants is null then agreebase_t(df_of_clusters) * sqrt(over_clusters)
            else agreebase_t(least(df_of_clusters, df_of_participants))
                * sqrt(greatest(over_clusters + over_participants - over_both, over_clusters, over_participants))
        end, 10), 0) as reach
    from terms
    inner join estimates using (cell_id)
)

select
    part.run as run, -- The run's name.
    part.dataset as dataset, -- The dataset's name.
    part.phenomenon as phenomenon, -- The construction, unless it is a factor.
    part.feature as feature, -- The feature tested, unless it is a factor.
    part.measure as measure, -- What people's figure is.
    part.model_measure as model_measure, -- What the model's figure is.
    part.is_grammatical as is_grammatical, -- For errors on one version: which.
    part.from_target as from_target, -- For a word: its distance from the target.
    part.word_number as word_number, -- For a word with no such distance: its place.
    part.kind as kind, -- As in responses.
    term, -- mean, or the factors of an effect.
    level, -- The levels of a cell, or of those factors.
    reference, -- The levels that an effect compares those with.
    n, -- The stimuli in its cells.
    n_clusters, -- Their clusters.
    round(n_trials)::bigint as n_responses, -- The responses to them.
    n_participants, -- The fewest participants that one of its cells has.
    people, -- People's figure.
    case
        when term = 'mean' and is_binomial then wilson_low(least(people, 1) * n_trials, n_trials)
        when term = 'mean' and is_share and people - reach < 0 then 0
        else people - reach
    end as people_low, -- The lower end of its 95% interval.
    case
        when term = 'mean' and is_binomial then wilson_high(least(people, 1) * n_trials, n_trials)
        when term = 'mean' and is_share and people + reach > 1 then 1
        else people + reach
    end as people_high, -- The upper end.
    model, -- The run's figure.
    case
        when term = 'mean' and part.model_measure = 'error probability' and spreads.model_low < 0 then 0
        else spreads.model_low
    end as model_low, -- The lower end of its 95% interval.
    case
        when term = 'mean' and part.model_measure = 'error probability' and spreads.model_high > 1 then 1
        else spreads.model_high
    end as model_high -- The upper end.
from spreads;
