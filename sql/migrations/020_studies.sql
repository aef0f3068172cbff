-- One row is a table or a figure that was saved with -o.
create table agreebase_saved (
    job_id bigint not null, -- Its command's place among the warehouse's jobs.
    location varchar not null, -- The file, relative to the database's folder.
    format varchar not null, -- What it was written as: csv, tex, svg, ...
    request varchar not null, -- The question, as JSON.
    raw boolean not null, -- Whether CSV kept as it is the text that a spreadsheet would run.
    runs varchar[] not null, -- The runs that it named, or else all that there were.
    datasets varchar[] not null, -- The datasets that it named, or else all that there were.
    checksum varchar not null -- A checksum of its rows.
);

-- One row is a file or a folder that was read to make a dataset, as it was then. The store has a copy of a small file.
create table agreebase_inputs (
    dataset varchar not null, -- The dataset's name.
    path varchar not null, -- Its path, as it was given.
    location varchar not null, -- Where it was, relative to the database's folder.
    sha256 varchar not null -- The checksum of its bytes; for a folder, of its files' names and checksums.
);
