-- Sequences that have misled other readers of the binlog.

CREATE DATABASE ghost_swap;
USE ghost_swap;
CREATE TABLE t (id INT PRIMARY KEY, qty INT);
INSERT INTO t VALUES (1,10),(2,20);
create /* gh-ost */ table `ghost_swap`.`_t_gho` like `ghost_swap`.`t`;
alter /* gh-ost */ table `ghost_swap`.`_t_gho` add column note varchar(9) default 'n/a' after id;
INSERT INTO _t_gho (id,qty) SELECT id,qty FROM t;
create /* gh-ost */ table `ghost_swap`.`_t_del` (id int primary key);
DROP TABLE _t_del;
rename /* gh-ost */ table `ghost_swap`.`t` to `ghost_swap`.`_t_del`, `ghost_swap`.`_t_gho` to `ghost_swap`.`t`;
DROP TABLE _t_del;
INSERT INTO t VALUES (3,'fresh',30);
UPDATE t SET qty=qty+1;

CREATE DATABASE create_if_exists;
USE create_if_exists;
CREATE TABLE t (id INT PRIMARY KEY, city VARCHAR(9), name VARCHAR(9));
CREATE TABLE IF NOT EXISTS t (id INT PRIMARY KEY, name VARCHAR(9), city VARCHAR(9));
CREATE TABLE u (LIKE t);
INSERT INTO t VALUES (1,'Oslo','kettle');
INSERT INTO u VALUES (1,'Lima','ladle');

CREATE DATABASE ddl_while_behind;
USE ddl_while_behind;
CREATE TABLE t (id INT PRIMARY KEY, a INT, b VARCHAR(9));
INSERT INTO t VALUES (1,-1,'one');
ALTER TABLE t ADD c INT UNSIGNED FIRST;
INSERT INTO t VALUES (4000000000,2,-2,'two');
ALTER TABLE t DROP a, ADD n INT DEFAULT 0;
ALTER TABLE t CHANGE b c VARCHAR(9), CHANGE c b INT UNSIGNED;
UPDATE t SET n=id;

CREATE DATABASE ddl_comments;
USE ddl_comments;
/* ticket 7; don't revert */ CREATE TABLE t (id INT PRIMARY KEY COMMENT 'a, b) /* not a comment', -- it's the key
 v VARCHAR(9) DEFAULT '-- x' COMMENT 'don\'t; stop');
# release note
/**/ALTER/**/TABLE t ADD w INT COMMENT '#1' AFTER id /*, DROP v */;
INSERT INTO t (id,w) VALUES (1,7);

CREATE DATABASE partition_ddl;
USE partition_ddl;
CREATE TABLE t (id INT PRIMARY KEY, v INT) PARTITION BY RANGE (id) (PARTITION p0 VALUES LESS THAN (0), PARTITION p1 VALUES LESS THAN (10));
ALTER TABLE t ADD PARTITION (PARTITION p2 VALUES LESS THAN (20) ENGINE=InnoDB, PARTITION rest VALUES LESS THAN MAXVALUE ENGINE=InnoDB);
ALTER TABLE t REORGANIZE PARTITION rest INTO (PARTITION p3 VALUES LESS THAN (30), PARTITION rest VALUES LESS THAN MAXVALUE);
ALTER TABLE t DROP PARTITION p0;
ALTER TABLE t ADD w INT DEFAULT 3 AFTER id;
INSERT INTO t (id,v) VALUES (1,1),(15,2),(99,3);
UPDATE t SET id=25 WHERE id=1;

CREATE DATABASE ansi_quotes;
USE ansi_quotes;
SET SESSION sql_mode='ANSI_QUOTES,NO_BACKSLASH_ESCAPES';
CREATE TABLE "t" ("wrong" INT);
DROP TABLE "t";
CREATE TABLE "t" ("id" INT PRIMARY KEY, "a""b" VARCHAR(9) COMMENT 'c:\', "select" INT);
ALTER TABLE "ansi_quotes"."t" ADD "two words" INT AFTER "id";
SET SESSION sql_mode=DEFAULT;
INSERT INTO t VALUES (1,2,'three',4);
