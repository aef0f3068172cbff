-- One row is a call of `responses`: the file that some of a dataset's responses came from.
create table agreebase_response_files (
    job_id bigint not null, -- Its place among the warehouse's jobs.
    dataset varchar not null, -- The dataset's name.
    request varchar not null, -- What was asked, as JSON.
    location varchar not null, -- Where the file was, from the warehouse's folder.
    sha256 varchar not null, -- The checksum of its bytes.
    first_participant integer not null, -- The number that its first participant was given.
    n_participants integer not null, -- How many it has.
    factors varchar[] not null -- The factors whose levels make up its rows' cells.
);

-- One row is a response, as it is stored. Read `responses` instead.
create table agreebase_responses (
    job_id bigint not null, -- The call that added it.
    dataset varchar not null, -- The dataset's name.
    item_id bigint, -- The item. Null for a design's cell, and for a sentence that has no item or several.
    sentence_id bigint, -- The sentence; for a wrong version, the one that it is a version of. Null for a design's cell.
    is_grammatical boolean, -- Which of an item's versions people were given. Null if they chose between the two, or if there is no item.
    cell varchar, -- For a response to a design's cell: its levels, with colons between.
    word_number integer, -- For a response to a word: its place from 1, among the words as people saw them.
    participant integer, -- A number that stands for the person within the dataset. Null for a mean.
    measure varchar not null, -- correct, accepted, rating or rt; or the header of another rating or time, such as first_pass.
    kind varchar not null, -- What the measure is: correct, accepted, rating or time.
    value double not null, -- The response, or the mean of n. A share is from 0 to 1, whatever the file's scale.
    n integer, -- The responses that the value is the mean of: 1 for a trial. Null if the file does not say.
    extra map(varchar, varchar) -- The file's other columns, as text, without any that could tell who a person is.
);

-- One row is a word as people saw it, which may be several of a text's words: a word with its punctuation, or a phrase.
create table agreebase_read_words (
    job_id bigint not null, -- The call whose file cuts the text so.
    dataset varchar not null, -- The dataset's name.
    item_id bigint, -- As in the responses to it.
    sentence_id bigint not null, -- As in the responses to it.
    is_grammatical boolean, -- As in the responses to it.
    word_number integer not null, -- Its place from 1, among the words as people saw them.
    position integer, -- The first of its words, as word_scores and item_words number them. Null if it has only a part of one.
    end_position integer, -- The last of them.
    from_target integer, -- Its distance from the start of the file's region of interest, or else of the target, in words as people saw them.
    form varchar not null -- Its text.
);

-- One row is something that a file of responses is about, and that gave no response. `skipped` has these too.
create table agreebase_unmatched (
    job_id bigint not null, -- The call that left it out.
    dataset varchar not null, -- The dataset's name.
    reason varchar not null, -- Why, in words that are the same for all like cases.
    detail varchar not null, -- The sentence, the id or the cell, as the file has it.
    n_rows bigint not null -- The file's rows that are about it.
);
comment on column agreebase_skips.experiment is 'The intervention that left it out; activations or surprisal for words that lack those; responses for what people responded to; else null.';
