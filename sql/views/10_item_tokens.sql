-- One row is a word, seen from an item of its sentence.
create or replace view item_tokens as
select
    items.item_id,
    tokens.dataset,
    tokens.sentence_id,
    tokens.position,
    tokens.form,
    tokens.lemma,
    case
        when tokens.position in (items.relativizer_position, items.auxiliary_position, items.target_position)
            and tokens.position > items.controller_position and items.pattern is not null
            then split_part(items.pattern, ' ', tokens.position - items.controller_position + 1)
        else tokens.upos
    end as upos, -- Its part of speech. The item's relativizer, auxiliary and target have that of their role, as in pattern.
    tokens.number,
    tokens.gender,
    tokens.feats,
    tokens.head,
    tokens.deprel,
    tokens.char_start,
    tokens.char_end,
    case
        when items.needs_suffix then null
        when tokens.position > items.target_end_position then 'suffix'
        when tokens.position >= items.target_position then 'target'
        when tokens.position < items.controller_position then 'prefix'
        when tokens.position >= items.controller_position then 'context'
    end as region, -- prefix, context, target or suffix; null before the target if the controller is not known, and where needs_suffix is true.
    case
        when tokens.position between items.target_position and items.target_end_position then 'target'
        when tokens.position = items.controller_position then 'controller'
        when tokens.position = items.relativizer_position then 'relativizer'
        when tokens.position = items.auxiliary_position then 'auxiliary'
    end as role, -- controller, relativizer, auxiliary, target or null.
    case
        when items.is_group_known or tokens.position >= items.controller_position
            then list_contains(items.controller_group, tokens.position)
    end as in_controller_group, -- Whether it is the controller or one of its determiners and modifiers; null if not known.
    list_contains(items.attractor_positions, tokens.position)
        as is_attractor, -- Whether it is an attractor; null where the attractors are not known.
    tokens.position - items.controller_position as from_controller, -- Its position minus the controller's.
    case when not items.needs_suffix then tokens.position - items.target_position end
        as from_target, -- Its position minus the target's; null where needs_suffix is true.
    list_position(items.random_order, tokens.position)
        as random_rank -- A stable random rank, from 1, among the words that mask_others hides; else null.
from items
inner join tokens on items.sentence_id = tokens.sentence_id;
