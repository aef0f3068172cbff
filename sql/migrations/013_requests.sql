-- Opening an older warehouse runs this file, and then fills in what only Python can work out.

-- One row is what a run is known by, and what it can do. `runs` has the rest.
create table agreebase_run_details (
    run varchar primary key, -- The run's name.
    source varchar not null, -- Where its model is: bundled, folder, hub or python.
    asked_as varchar not null, -- The model as the user named it.
    asked_dtype varchar, -- The precision that was asked for, which may be auto. Null before format 11.
    recipe varchar, -- For a model that `train` made: a checksum of all its settings but the seed.
    seed varchar, -- For such a model: its seed.
    module_checksum varchar, -- For a model that was loaded in Python: a checksum of its weights and tokenizer.
    module_sample varchar, -- For such a model: some of its outputs, as JSON.
    tokenizer_warning varchar, -- Why it may be tokenized wrongly.
    takes_masks boolean not null, -- Whether words can be hidden from it.
    takes_scopes boolean not null, -- Whether they can be hidden in single blocks and heads.
    why_no_masks varchar, -- What its self-test found against masks.
    why_no_scopes varchar, -- What it found against masks in single blocks and heads.
    has_item_vectors boolean not null, -- Whether a word has a vector for each item of its sentence, and not one for all.
    last_hidden_word integer, -- The from_target of the last word that can be hidden. Null if words after the target can be.
    last_editable_layer integer not null -- The last layer whose states bear on a score.
);

-- Jobs were recorded as the words of their commands.
alter table agreebase_jobs alter arguments type varchar using to_json(arguments)::varchar;
alter table agreebase_jobs rename arguments to request;
comment on table agreebase_jobs is 'One row is a job that stored results of one run on one dataset.';
comment on column agreebase_jobs.request is 'What was asked, as JSON, without the model and the hardware.';
alter table extractions rename command to request;
comment on column extractions.request is 'What adds the file again, as JSON.';

-- Staleness was a flag. A result is now stale if its checksum differs from its study's, as an empty
-- one always does. Once the views are made, each "current" is replaced by the study's checksum.
alter table probe_analyses alter inputs type varchar using case when is_stale then '' else 'current' end;
alter table probe_analyses drop column is_stale;
comment on column probe_analyses.inputs is 'A checksum of the items, decisions, clusters and vectors that it was fitted on.';
alter table intervention_scores alter is_stale type varchar using case when is_stale then '' else 'current' end;
alter table intervention_scores rename is_stale to item_checksum;
alter table intervention_scores add column cluster_checksum varchar;
comment on column intervention_scores.item_checksum is 'A checksum of the study''s scored items, when it last drew on them.';
comment on column intervention_scores.cluster_checksum is 'A checksum of their clusters then.';
