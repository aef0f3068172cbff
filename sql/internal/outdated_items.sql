-- Why a file of extraction version 1 is outdated, where its stored items show it.
select
    case
        when any_value(format) = 'stimuli' and bool_or(len(attractor_positions) > 0) and bool_or(n_attractors is null)
            and any_value(parser) is null
            then 'it marks attractors, and its unmarked rows have no count where they should have 0'
        when any_value(parser) is not null and any_value(format) != 'text'
            and bool_or(phenomenon is null) and bool_or(phenomenon is not null and items.extra['phenomenon'] is null)
            then 'the parser split it into several studies'
        when bool_or(value = 'Plur' and exists (
            from tokens
            where tokens.sentence_id = items.sentence_id and number = 'Ptan' and list_contains(attractor_positions, position)
        ))
            then 'it counts a plurale tantum as an attractor of a plural'
    end
from files
inner join sentences using (file_id)
inner join items using (sentence_id)
where file_id = $file_id
