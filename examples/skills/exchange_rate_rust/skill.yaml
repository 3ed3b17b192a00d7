name: exchange_rate_rust
description: >
  Use when an amount of money has to be converted to another currency at the latest reference rate.
  Do not use for past dates or to make a payment.
permissions:
  network: [https://api.frankfurter.dev/v1/latest]
constraints:
  retry: {max_attempts: 3}
  cache_ttl_ms: 600000
error_codes:
  - {code: BUSI_UNKNOWN_CURRENCY, description: There is no rate for the currency}
test_cases:
  - name: converts
    input: {amount: "1,200", from: EUR, to: NOK}
    http: &rates [{url: "https://api.frankfurter.dev/v1/latest?base=EUR", body: {date: "2027-03-01", rates: {NOK: 11.5}}}]
    expected_output: {amount: 13800}
  - {name: unknown, input: {amount: 1, from: EUR, to: XXX}, http: *rates, expected_error: BUSI_UNKNOWN_CURRENCY}
