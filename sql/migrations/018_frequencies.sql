-- One row is a form in a dataset, with its frequency. `frequencies` fills it. Join it using (dataset, form).
create table word_frequencies (
    dataset varchar not null, -- The dataset's name.
    form varchar not null, -- A word of either version of a sentence, as it is written: alone, or with the punctuation that touches it.
    zipf double -- log10 of its frequency in a billion words, whatever its case: 3 is once in a million. Null for punctuation, a clitic such as n't, and a word that wordfreq does not list.
);

-- One row is where a dataset's word frequencies came from.
create table agreebase_frequency_sources (
    job_id bigint not null, -- Its place among the warehouse's jobs.
    dataset varchar not null, -- The dataset's name.
    request varchar not null, -- What was asked, as JSON.
    source varchar not null -- wordfreq's version, or the size of the text that was counted.
);

alter table items add column correct_zipf double;
alter table items add column wrong_zipf double;
alter table items add column controller_zipf double;
comment on column items.correct_zipf is 'The correct form''s frequency, as in word_frequencies. Null until `frequencies` is run.';
comment on column items.wrong_zipf is 'The wrong form''s frequency.';
comment on column items.controller_zipf is 'The controller''s frequency.';
