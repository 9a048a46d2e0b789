"""Starting and ending the programs that run beside an agent."""
