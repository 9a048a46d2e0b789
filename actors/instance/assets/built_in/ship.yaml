description: Check that the plan's work is fit to release, write the changelog and close the cycle
steps:
  - name: check
    does: verify
    prompt: |
      Check that this project is fit to release: its tests pass, its docs match what it does, and it holds no debugging
      leftovers, conflict markers or secrets.

      $ARGUMENTS
  - name: ship
    does: ship
    after: [check]
