alter table items add column target_lemma varchar;
alter table items add column controller_form varchar;
comment on column items.target_lemma is 'The dictionary form of the target; of its first word, if it has several.';
comment on column items.controller_form is 'The controller as the text has it.';
update items set target_lemma = lemma
from tokens where tokens.sentence_id = items.sentence_id and position = target_position;
update items set controller_form = form
from tokens where tokens.sentence_id = items.sentence_id and position = controller_position;

-- One row is the design that was declared for a dataset.
create table agreebase_designs (
    dataset varchar not null, -- The dataset's name.
    factors varchar[] not null, -- The columns that were varied.
    frame_column varchar -- The column whose value is shared by the stimuli that were made from one frame.
);
