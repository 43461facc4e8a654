\ir ../../common/pg/sql/include/free_connections.sql
