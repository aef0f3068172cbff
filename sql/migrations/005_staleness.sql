alter table probe_analyses add column is_stale boolean;
comment on column probe_analyses.is_stale is 'Whether the study has gained items or vectors since: `probe` then fits it again.';
-- Format 4 cannot tell. `probe` clears the mark without fitting, where the words are the same.
update probe_analyses set is_stale = true;

alter table files add column location varchar;
comment on column files.location is 'Where it was when it was added, relative to the database''s folder.';
update files set location = path;

comment on column activation_files.path is
    'The .npy file, relative to the database''s folder. Its first part is the store, under the name that it had then.';
