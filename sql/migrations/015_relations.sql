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

comment on column scores.condition is 'The mask applied: none for the plain score; mask_controller, mask_relativizer, mask_both, mask_attractors, mask_others, the control mask_random; or one of yours.';
comment on column items.is_repeat is 'Whether an earlier item of the dataset has the same text and forms. Our own figures leave repeats out. False in a published benchmark.';
comment on column probe_analyses.analysis is 'regions (each part of speech of a region apart), layers (all of a region''s words, and slots, at each layer), patterns, sparse or custom.';
comment on column probe_means.upos is 'Their part of speech. Under regions, null is Table 1''s mean over averaged_upos, and not all the words: for those, see probes_by_region.';
