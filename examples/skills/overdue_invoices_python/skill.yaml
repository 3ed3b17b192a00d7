name: overdue_invoices_python
description: >-
  Use when someone asks which invoices are late or how much is overdue. `path` is a CSV ledger in the workspace, `as_of` the
  day to count from, and `first` the order. Do not use when an invoice has to be created, changed or sent.
permissions:
  dirs: {workspace: read}
error_codes:
  - {code: BUSI_NOT_A_LEDGER, description: The file lacks one of a ledger's columns}
test_cases:
  - name: totals exactly, largest first
    dirs: {workspace: fixtures}
    input: {path: invoices.csv, as_of: "2025-03-01", first: largest}
    expected_output:
      total: "1100.30"
      invoices:
        - {number: "1002", days_late: 9}
        - {number: "1001", days_late: 50}
  - name: refuses another kind of file
    dirs: {workspace: fixtures}
    input: {path: contacts.csv}
    expected_error: BUSI_NOT_A_LEDGER
  - name: needs a real date
    input: {path: invoices.csv, as_of: soon}
    expected_error: SKILL_INVALID_INPUT
