-- Fills in what follows for a dataset's items from their files' formats and their texts.
update items
set
    benchmark_score = found.benchmark_score,
    is_cue_first = found.is_cue_first,
    repeat_of = found.repeat_of,
    is_repeat = found.repeat_of is not null
from (
    select
        item_id,
        case
            when format in ('blimp', 'clams', 'climp', 'multiblimp', 'rublimp', 'sap', 'zhoblimp', 'zorro') then 'sentence'
            when format in ('lakretz', 'linzen', 'table') then 'target'
            when format = 'syntaxgym' then 'suite'
        end as benchmark_score,
        -- A benchmark's reader sets needs_suffix wherever its cue may come last.
        target_position is not null and not needs_suffix and coalesce(
            controller_position < target_position
                or format not in ('stimuli', 'columns', 'lines')
                or not regexp_matches(text[char_end + 1:], '[\pL\pN]'),
            false
        ) as is_cue_first,
        first(item_id) over (
            partition by phenomenon, feature, text, target_position, wrong_form, wrong_text order by file_id, ordinal, item_id
        ) as first_id,
        format in ('stimuli', 'columns', 'lines', 'conllu', 'text') as is_users,
        case when is_users and first_id != item_id then first_id end as repeat_of
    from items
    inner join (select sentence_id, text, file_id, ordinal from sentences) using (sentence_id)
    inner join (select file_id, format from files) using (file_id)
    left join (select sentence_id as word_sentence, position, char_end from tokens where dataset = $dataset)
        on sentence_id = word_sentence and position = target_end_position
    where dataset = $dataset
) as found
where items.item_id = found.item_id
