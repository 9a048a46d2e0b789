description: Take a feature from its idea to merged, verified code and a changelog entry
argument: what the feature is
steps:
  - name: spec
    prompt: |
      Write a short spec for the feature below: what a user can do afterwards, what is out of scope, and acceptance
      criteria that a test can check.

      $ARGUMENTS
  - name: research
    after: [spec]
    agent: any
    prompt: |
      Find what the author of the spec above must know: the code to change, the conventions to follow, what can be
      reused, and how the project is tested. Name the files.
  - name: plan
    does: plan
    after: [spec, research]
    prompt: Split the spec above into tasks, each with its tests.
  - name: verify
    does: verify
    after: [spec, plan]
    prompt: Check the merged code against every acceptance criterion of the spec above, by running it.
  - name: ship
    does: ship
    after: [verify]
