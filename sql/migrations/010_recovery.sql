alter table items add column is_recovered boolean;
comment on column items.is_recovered is 'Whether the agreement was read from the words of raw text, where the parser''s tree had missed it or given it another controller.';
update items set is_recovered = false;
