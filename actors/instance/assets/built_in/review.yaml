description: Have three reviewers read a change, and give one verdict
steps:
  - name: correctness
    agent: any
    prompt: |
      Review the change for bugs: wrong results, unhandled cases, races and missing tests. Give the file and line of
      each, and an input that shows it. Unless another is named below, the change is this branch against the default
      one, or else the last commit.

      $ARGUMENTS
  - name: security
    agent: any
    prompt: |
      Review the change for what it lets untrusted input do, and for secrets or data that it can lose or leak. Give the
      file and line of each. Unless another is named below, the change is this branch against the default one, or else
      the last commit.

      $ARGUMENTS
  - name: design
    agent: any
    prompt: |
      Review the change for what is needless, written twice, hard to follow or unlike the code around it. Give the file
      and line of each. Unless another is named below, the change is this branch against the default one, or else the
      last commit.

      $ARGUMENTS
  - name: verdict
    after: [correctness, security, design]
    prompt: |
      Check each finding above against the code, and drop those that are wrong or repeated. Begin your answer with one
      verdict, "Approve" or "Request changes". Then list what must change, and after that what may.
