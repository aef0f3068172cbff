alter table runs add column start_token varchar default 'auto';
alter table runs add column leading_space boolean default false;
alter table runs add column word_end varchar default 'auto';
comment on column runs.start_token is 'auto if the model reads its start token first; none if nothing comes before a text, whose first piece is then not scored.';
comment on column runs.leading_space is 'Whether each text is tokenised with a space before it.';
comment on column runs.word_end is 'auto if a margin counts the probability that the word ends, where the model has one; none if it never does.';
comment on column runs.scoring_version is 'The scoring rules that it follows: 3; or fewer if it is outdated, or not yet checked against 3.';
comment on column files.extraction_version is 'The reading rules that it follows: 3; or fewer if it is outdated, or not yet checked against 3.';
