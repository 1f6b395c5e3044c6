# Gives the values that test_survival_scores.py pins. Pass it a CSV file of that module's `simulated()`.
suppressMessages({library(riskRegression); library(survival); library(prodlim); library(pec); library(rms)})
d <- read.csv(commandArgs(TRUE)[1]); h <- 5; d$x <- log(-log(1 - d$risk))
show <- function(...) { v <- c(...); cat(sprintf('"%s": %.6f,', names(v), v), "\n") }
scored <- function(formula) {
  s <- Score(list(m = d$risk), formula, d, times = h, cause = 1, summary = "ipa", se.fit = FALSE)
  c(auroc = s$AUC$score$AUC, brier = s$Brier$score$Brier[2], scaled_brier = s$Brier$score$IPA[2])
}

# Competing events
fit <- survfit(Surv(time, factor(status)) ~ 1, d)
observed <- summary(fit, times = h)$pstate[2]
d$p <- jackknife(prodlim(Hist(time, status) ~ 1, d), times = h, cause = 1)[, 1]
line <- coef(nls(p ~ 1 - exp(-exp(a + b * x)), d, list(a = 0, b = 1)))
level <- coef(nls(p ~ 1 - exp(-exp(a + x)), d, list(a = 0)))
high <- d$risk >= 0.25
above <- summary(survfit(Surv(time, factor(status)) ~ 1, d[high, ]), times = h)$pstate[2]
uno <- pec::cindex(list(m = matrix(d$risk)), Hist(time, status) ~ 1, d, eval.times = h, cause = 1, verbose = FALSE)
show(scored(Hist(time, status) ~ 1), observed_over_expected = observed / mean(d$risk), calibration_slope = line[[2]],
     calibration_intercept = level[[1]], uno_c_index = uno$AppCindex$m, net_benefit = mean(high) * (above - (1 - above) / 3),
     net_benefit_all = observed - (1 - observed) / 3)

# One kind of event, and then with delayed entry and weights
d$event <- d$status == 1; d$cut <- pmin(d$time, h); d$case <- d$event & d$time <= h
curve <- function(fit, rows) 1 - summary(survfit(fit, rows), times = h)$surv[1, ]
knots <- quantile(d$x, c(0.1, 0.5, 0.9), type = 1)
show(scored(Surv(time, event) ~ 1), calibration_slope = coef(coxph(Surv(cut, case) ~ x, d))[[1]],
     ici = mean(abs(curve(coxph(Surv(cut, case) ~ rcs(x, knots), d), d) - d$risk)),
     c_index = concordance(Surv(cut, case) ~ risk, d, reverse = TRUE)$concordance)
late <- d[d$entry < d$cut, ]
show(calibration_slope = coef(coxph(Surv(entry, cut, case) ~ x, late, weights = weight))[[1]],
     c_index = concordance(Surv(entry, cut, case) ~ risk, late, weights = weight, reverse = TRUE)$concordance,
     observed = 1 - summary(survfit(Surv(entry, time, event) ~ 1, d, weights = weight), times = h)$surv)
