-- Opening an older warehouse runs this file, and then fills these columns and makes each dataset's view.

alter table items add column target_upos varchar;
alter table items add column controller_upos varchar;
alter table items add column n_interveners integer;
alter table items add column attractor_position integer;
alter table items add column attractor_form varchar;
alter table items add column attractor_upos varchar;
alter table items add column attractor_deprel varchar;
alter table items add column attractor_distance integer;
comment on column items.target_upos is 'The target''s part of speech; its first word''s, if it has several.';
comment on column items.controller_upos is 'The controller''s part of speech.';
comment on column items.n_interveners is 'Nouns between controller and target, whatever their value. They are homogeneous where this equals n_attractors. Null in untagged text.';
comment on column items.attractor_position is 'The attractor nearest the target. Null if there is none, or if its place is not known.';
comment on column items.attractor_form is 'That attractor as the text has it.';
comment on column items.attractor_upos is 'Its part of speech.';
comment on column items.attractor_deprel is 'Its relation to its head.';
comment on column items.attractor_distance is 'The target''s position minus that attractor''s: 1 if it stands just before the target.';

-- One row is a dataset's view in the schema `results`, with all that its SQL is made from.
create table agreebase_result_views (
    dataset varchar not null, -- The dataset's name.
    view_name varchar not null, -- The view's name, which is the dataset's unless that was taken.
    source_columns varchar not null -- As JSON: each column's name in the view, its keys in extra, and its type.
);
