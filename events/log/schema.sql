-- Columns that the chain covers come first. `time` is microseconds since 1970, UTC. `data` is JSON.
create table events (
    seq integer primary key,
    time integer not null,
    stream text not null,
    version integer not null,
    type text not null,
    by text not null,
    cause integer,
    data text not null,
    hash blob not null
);
create index events_by_stream on events (stream);

create table texts (
    id integer primary key,
    lookup integer not null,
    salt blob not null,
    body blob not null
);
create table text_index (lookup integer, id integer, primary key (lookup, id)) without rowid;

create table keys (key text primary key, first_seq integer not null, last_seq integer not null) without rowid;

create table consumers (name text primary key, epoch integer not null, position integer not null) without rowid;
