"""The operations, and the execution of a task without a server. Workers and the local command both run this."""
