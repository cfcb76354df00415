-- psql prints a row's ID only once its commit has been acknowledged.
INSERT INTO rows DEFAULT VALUES RETURNING id \watch 0.05
