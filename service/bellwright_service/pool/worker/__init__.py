"""The code that runs in the fork server and in its workers. The API process imports none of it."""
