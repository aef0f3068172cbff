-- One row is a factor of a dataset's design that its stimuli have. Their results have the others.
create or replace view agreebase_stimulus_factors as
select
    dataset, -- The dataset's name.
    factor, -- The column.
    row_number() over (partition by dataset order by place) as ordinal -- Its place among these factors, from 1.
from (select dataset, unnest(factors) as factor, unnest(range(len(factors))) as place from agreebase_designs)
where factor not in ('run', 'model', 'family', 'step', 'grammaticality');

-- One row is an item, or a sentence that has no item or several, with its place in its dataset's design.
create or replace view agreebase_stimuli as
with stimuli as (
    select dataset, item_id as stimulus_id, item_id, sentence_id, phenomenon, feature, cluster_id, extra, to_json(items) as ours
    from items
    where dataset in (select dataset from agreebase_response_files)
    union all
    select dataset, -sentence_id, null, sentence_id, null, null, ('0x' || left(md5(text), 15))::bigint, extra, to_json(sentences)
    from sentences
    where dataset in (select dataset from agreebase_response_files)
        and (
            sentence_id not in (select sentence_id from items group by sentence_id having count(*) = 1)
            or sentence_id in (select sentence_id from agreebase_responses where item_id is null)
        )
),

-- The frame's column is read as a factor's is, under the ordinal 0.
wanted as (
    select dataset, factor, ordinal from agreebase_stimulus_factors
    union all
    select dataset, frame_column, 0 from agreebase_designs where frame_column != ''
),

levels as (
    select
        stimuli.stimulus_id, ordinal,
        coalesce(json_extract_string(ours, '/' || factor), cells.text) as level
    from stimuli
    inner join wanted on stimuli.dataset = wanted.dataset
    left join (select stimulus_id, unnest(map_keys(extra)) as name, unnest(map_values(extra)) as text from stimuli) as cells
        on stimuli.stimulus_id = cells.stimulus_id and lower(cells.name) = regexp_replace(lower(factor), '^extra\.', '')
),

placed as (
    select
        stimulus_id,
        list(level order by ordinal) filter (where ordinal > 0) as levels,
        count_if(ordinal > 0 and level is null) as n_missing,
        max(level) filter (where ordinal = 0) as frame
    from levels
    group by stimulus_id
)

select
    dataset, -- The dataset's name.
    stimulus_id, -- The item's id, or else minus the sentence's.
    item_id, -- The item, if it is one.
    sentence_id, -- The sentence.
    phenomenon, -- The construction.
    feature, -- The feature tested.
    case
        when item_id is null and frame is not null then ('0x' || left(md5(frame), 15))::bigint
        else stimuli.cluster_id
    end as cluster_id, -- The item's cluster; for a sentence, its frame or else its text.
    case when coalesce(n_missing, 0) = 0 then coalesce(placed.levels, []) end as levels, -- Its level of each factor. Null if it lacks one.
    case when n_missing = 0 then array_to_string(placed.levels, ':') end as cell -- Those levels, with colons between.
from stimuli
left join placed using (stimulus_id);

-- One row is a stored response, with the word that it is to, and with its cell only while the design is still the one that named it.
create or replace view agreebase_placed_responses as
with current_files as (
    select job_id
    from agreebase_response_files
    inner join (select dataset, list(factor order by ordinal) as declared from agreebase_stimulus_factors group by dataset) using (dataset)
    where factors = declared
)

select
    agreebase_responses.*,
    position, -- For a word: its first position.
    end_position, -- Its last.
    from_target, -- As in agreebase_read_words.
    coalesce(item_id, -sentence_id) as stimulus_id, -- As in agreebase_stimuli; null for a design's cell.
    case when job_id in (select job_id from current_files) then cell end as named_cell -- The cell that it is to.
from agreebase_responses
left join (
    select
        job_id as same_job, coalesce(item_id, -sentence_id) as same_stimulus, is_grammatical as same_version,
        word_number as same_word, position, end_position, from_target
    from agreebase_read_words
) as words
    on job_id = same_job and coalesce(item_id, -sentence_id) = same_stimulus and word_number = same_word
        and is_grammatical is not distinct from same_version;

-- One row is a person's response, or a mean of n, to an item, a version of it, a sentence, a word or a design's cell.
create or replace view responses as
select
    given.dataset, -- The dataset's name.
    given.item_id, -- The item. Null for a design's cell, and for a sentence that has no item or several.
    given.sentence_id, -- The sentence; for a wrong version, the one that it is a version of. Null for a design's cell.
    case
        when given.sentence_id is null then word_number
        else given.position
    end as position, -- For a word: its position in item_words or word_scores, or its first word's. For a cell's word: its place among those that people saw.
    coalesce(stimuli.cell, named_cell) as cell, -- Its levels of the design's factors, with colons between.
    given.is_grammatical, -- Which of an item's versions people were given. Null if they chose between the two, or if there is no item.
    given.participant, -- A number that stands for the person within the dataset. Null for a mean.
    given.measure, -- correct, accepted, rating or rt; or the header of another rating or time, such as first_pass.
    given.value, -- The response, or the mean of n. A share is from 0 to 1, whatever the file's scale.
    given.n, -- The responses that the value is the mean of: 1 for a trial. Null if the file does not say.
    given.extra, -- The file's other columns, as text, without any that could tell who a person is.
    given.kind -- What the measure is: correct, accepted, rating or time.
from agreebase_placed_responses as given
left join agreebase_stimuli as stimuli on given.stimulus_id = stimuli.stimulus_id;

-- One row is a word as people saw it, with its surprisal in a run that has scored its text.
create or replace view agreebase_read_surprisals as
with words as (
    select *, case when not is_grammatical then item_id else -sentence_id end as text_id from agreebase_read_words
),

scored as (
    select run, coalesce(item_id, -sentence_id) as text_id, position, n_pieces, surprisal
    from agreebase_word_scores
    where sentence_id in (select sentence_id from agreebase_read_words)
),

-- A word whose first piece belongs to the word before has no surprisal of its own.
sums as (
    select
        run, text_id, first_position as position, end_position,
        case
            when count_if(surprisal is null and (n_pieces > 0 or scored.position = first_position)) = 0 then sum(surprisal)
        end as surprisal
    from (
        select text_id, position as first_position, end_position, unnest(range(position, end_position + 1)) as position
        from (select distinct text_id, position, end_position from words)
    ) as spans
    inner join scored using (text_id, position)
    group by run, text_id, first_position, end_position
)

select
    texts.run, -- The run's name.
    agreebase_read_words.*,
    texts.text_id, -- The item's id for its wrong version, and else minus the sentence's.
    sums.surprisal -- In bits: the sum over its words.
from agreebase_read_words
inner join (select distinct run, text_id from scored) as texts
    on texts.text_id = case when not is_grammatical then item_id else -sentence_id end
left join sums
    on texts.run = sums.run and texts.text_id = sums.text_id
        and agreebase_read_words.position = sums.position and agreebase_read_words.end_position = sums.end_position;

-- One row is a reading time of a word, or a mean of n, with what predicts it in a run. It needs the words' surprisal.
create or replace view reading_times as
with words as (
    select
        run, job_id, item_id, sentence_id, is_grammatical, word_number, seen.form, surprisal,
        lag(surprisal, 1) over in_text as surprisal_1,
        lag(surprisal, 2) over in_text as surprisal_2,
        length(seen.form) as length,
        lag(length(seen.form), 1) over in_text as length_1,
        lag(length(seen.form), 2) over in_text as length_2,
        zipf as frequency,
        lag(zipf, 1) over in_text as frequency_1,
        lag(zipf, 2) over in_text as frequency_2
    from agreebase_read_surprisals as seen
    left join word_frequencies on seen.dataset = word_frequencies.dataset and seen.form = word_frequencies.form
    window in_text as (partition by run, job_id, item_id, sentence_id, is_grammatical order by word_number)
)

select
    words.run, -- The run's name.
    given.dataset, -- The dataset's name.
    given.measure, -- rt, or the header of another time, such as first_pass.
    given.item_id, -- The item, if the sentence has one.
    given.sentence_id, -- The sentence or the text.
    stimuli.cluster_id, -- The unit of independence: the frame, else the pair of twins, else the text.
    given.is_grammatical, -- Which of the item's versions was read.
    stimuli.cell, -- Its levels of the design's factors, with colons between.
    given.word_number, -- The word's place from 1, among the words as people saw them.
    given.position, -- Its position in item_words or word_scores, or its first word's.
    given.from_target, -- Its distance from the file's region of interest, or else from the target, in words as people saw them.
    words.form, -- The word as people saw it, with its punctuation.
    given.participant, -- A number that stands for the reader. Null for a mean.
    given.value as rt, -- The time, in the file's unit.
    given.n, -- The times that it is the mean of: 1 for a trial. Null if the file does not say.
    words.surprisal, -- In bits, its punctuation included.
    words.surprisal_1, -- That of the word before. Null at the start of a text.
    words.surprisal_2, -- That of the word before that.
    words.length, -- In characters, its punctuation included.
    words.length_1, -- That of the word before.
    words.length_2, -- That of the word before that.
    words.frequency, -- Its zipf in word_frequencies. Null where that has none.
    words.frequency_1, -- That of the word before.
    words.frequency_2 -- That of the word before that.
from agreebase_placed_responses as given
inner join agreebase_stimuli as stimuli on given.stimulus_id = stimuli.stimulus_id
inner join words
    on given.job_id = words.job_id and given.sentence_id = words.sentence_id and given.word_number = words.word_number
        and coalesce(given.item_id, 0) = coalesce(words.item_id, 0) and given.is_grammatical is not distinct from words.is_grammatical
where kind = 'time';
